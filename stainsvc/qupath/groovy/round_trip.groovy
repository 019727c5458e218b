/** The steps of one run. `project` is an OpenProject and `screens` a Screens, and only those two know QuPath. */
class RoundTrip {
    Setup setup
    def project
    def screens
    String defaultMethod

    private final List<String> report = []

    void run() {
        List<String> unsaved = project.unsavedNames()
        if (unsaved && screens.agrees("Only saved annotations are carried over. Save ${unsaved.join(', ')} now?")) {
            project.saveOpenImages()
        }
        project.pendingIds().each { id -> attempt(project.nameOf(id)) { finish(id) } }
        while (!goRound() && screens.editSetup(setup)) {
            setup.write()
        }
        if (report) {
            screens.tell(report)
        }
    }

    /** False if the settings are to be looked at. */
    private boolean goRound() {
        def runner = setup.url ? new ServiceRunner(setup) : new CommandRunner(setup)
        try {
            ProjectFile file = project.saved()
            Set<String> seen = file.rememberResults()
            add(runner.finished(file).findAll { !(it.id in seen) })
            Map request = screens.ask(offer(runner, file))
            if (request?.ids) {
                Map ended = screens.withProgress { progress -> runner.normalize(file, request, progress) }
                add(ended.results)
                ended.problems.each { id, problem -> report << 'Not added: ' + project.nameOf(id) + '. ' + problem }
                if (!ended.problems && !report) {
                    report << 'Those results are in the project already.'
                }
            }
            return !request?.wantsSetup
        } catch (StainsvcError error) {
            return !screens.agrees(error.message + '\n\nLook at the settings?')
        } catch (IOException error) {
            report << "The project cannot be saved. Check that you may write to its folder. (${error})".toString()
            return true
        }
    }

    private Map offer(runner, ProjectFile file) {
        List<Map> methods = runner.plugins().findAll { it.kind == 'method' && !it.error && !it.needs_model }
        List<Map> images = runner.entries(file).collect { it + [name: project.nameOf(it.id)] }
        [
            place: runner.place(),
            images: images.findAll { !it.problem },
            skipped: images.findAll { it.problem && !it.is_result },
            methods: methods.findAll { it.name != 'augment' }.sort { it.name != defaultMethod },
            looks: runner.looks(),
        ]
    }

    private void add(List<Map> results) {
        Set<String> present = new HashSet<>(project.saved().results().keySet())
        results.findAll { present.add(it.id) }.each { result ->
            attempt(project.nameOf(result.source)) {
                // It is pending until it is whole, so that the next run takes up whatever goes wrong from here.
                finish(project.add(result, result.metadata + ['stainsvc.pending': 'objects']))
            }
        }
        project.saved().rememberResults()
    }

    private void finish(long id) {
        Map<String, String> metadata = project.complete(id)
        String verdict = metadata.subMap(['stainsvc.verdict', 'stainsvc.reasons', 'lacks']).values().join('. ')
        report << "Ready: ${project.nameOf(id)}. Quality control: ${verdict}".toString()
    }

    /** One image must not hold up the others. */
    private void attempt(String name, Closure step) {
        try {
            step()
        } catch (Exception error) {
            report << "Failed: ${name}. ${error.message ?: error}".toString()
        }
    }
}
