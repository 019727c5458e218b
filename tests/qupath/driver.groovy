// Runs the script's RoundTrip without QuPath: on a project's JSON, with the answers that a person would give.

class JsonProject {
    Path path
    Map stored

    ProjectFile saved() {
        Files.writeString(path, JsonText.of(stored))
        new ProjectFile(path)
    }

    Map entry(long id) { stored.images.find { it.entryID == id } }

    String nameOf(long id) { entry(id).imageName }

    List unsavedNames() { [] }

    List pendingIds() { stored.images.findAll { it.metadata['stainsvc.pending'] }*.entryID }

    long add(Map result, Map metadata) {
        long id = ++stored.lastID
        stored.images << [serverBuilder: result.builder, entryID: id, imageName: result.name, metadata: metadata]
        id
    }

    Map complete(long id) { entry(id).metadata.tap { it.remove('stainsvc.pending') } }
}

class Person {
    Map does
    Map saw = [offers: [], questions: [], progress: [], report: []]

    Map ask(Map offer) {
        saw.offers << offer
        does.request
    }

    boolean agrees(String question) {
        saw.questions << question
        does.settings
    }

    boolean editSetup(Setup setup) { does.remove('settings').each { name, value -> setup[name] = value } }

    def withProgress(Closure work) { work(this) }

    void show(double share, String text) { saw.progress << share }

    boolean isStopped() { does.stops }

    void tell(List lines) { saw.report = lines }
}

Map plan = JsonText.parse(System.in.getText('UTF-8'))
plan.runs.each { Map run ->
    def project = new JsonProject(path: Path.of(plan.project))
    project.stored = JsonText.parse(Files.readString(project.path))
    project.stored.images.removeAll { it.imageName == run.removes }
    def person = new Person(does: run)
    def setup = Setup.read(Path.of(plan.home), INSTALLED_COMMAND)
    new RoundTrip(setup: setup, project: project, screens: person, defaultMethod: DEFAULT_METHOD).run()
    println JsonText.of(person.saw + [names: project.saved().stored.images*.imageName])
}
