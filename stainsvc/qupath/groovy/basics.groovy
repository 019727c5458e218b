import com.google.gson.Gson
import com.google.gson.GsonBuilder
import com.google.gson.JsonParseException
import com.google.gson.ToNumberPolicy
import java.nio.file.FileSystems
import java.nio.file.Files
import java.nio.file.Path
import java.nio.file.StandardCopyOption
import java.nio.file.attribute.PosixFilePermissions

/** Its message is fit to be shown as it is. */
class StainsvcError extends RuntimeException {
    StainsvcError(String message) { super(message) }
}

/** The service gave no answer. Trying again later may work. */
class ServiceAway extends StainsvcError {
    ServiceAway(String message) { super(message) }
}

/** QuPath has Gson, but not groovy.json. */
class JsonText {
    private static final Gson GSON = new GsonBuilder().setObjectToNumberStrategy(ToNumberPolicy.LONG_OR_DOUBLE)
        .serializeSpecialFloatingPointValues().create()

    static Map parse(String text) { GSON.fromJson(text, Map) }

    static String of(Object value) { GSON.toJson(value) }

    /** Empty if there is no such file. */
    static Map inOwnFile(Path file) {
        try {
            return Files.exists(file) ? parse(Files.readString(file)) ?: [:] : [:]
        } catch (JsonParseException ignored) {
            throw new StainsvcError("${file} is damaged. Delete it.")
        }
    }
}

/** One person's settings. They hold the token, so they are kept in the home folder and never in a project. */
class Setup {
    Path file
    List<String> installedCommand
    String url = ''
    String token = ''
    String program = ''
    String outputFolder = ''

    private static final List<String> SAVED = ['url', 'token', 'program', 'outputFolder']

    static Setup read(Path home, List<String> installedCommand) {
        def setup = new Setup(file: home.resolve('qupath.json'), installedCommand: installedCommand)
        JsonText.inOwnFile(setup.file).subMap(SAVED).each { name, value -> setup[name] = value }
        setup
    }

    void write() {
        boolean isPosix = 'posix' in FileSystems.default.supportedFileAttributeViews()
        if (isPosix) {
            def ownerOnly = PosixFilePermissions.asFileAttribute(PosixFilePermissions.fromString('rwx------'))
            Files.createDirectories(file.parent, ownerOnly)
        } else {
            Files.createDirectories(file.parent)
        }
        Path draft = Files.createTempFile(file.parent, '.qupath', '.partial')  // which only its owner can read
        Files.writeString(draft, JsonText.of([format_version: 1] + SAVED.collectEntries { [it, this[it]] }))
        Files.move(draft, file, StandardCopyOption.REPLACE_EXISTING)
    }

    /** A script in a shared project may have been installed from another computer. */
    List<String> command() {
        program ? [program] : new File(installedCommand[0]).exists() ? installedCommand : ['stainsvc']
    }
}

/** A project as QuPath last saved it. */
class ProjectFile {
    final Path path
    final Map stored

    ProjectFile(Path path) {
        this.path = path.toAbsolutePath()
        stored = JsonText.parse(Files.readString(path))
    }

    List<Long> ids() { stored.images*.entryID }

    /** Its JSON, with only some of the images. */
    Map having(Collection<Long> ids) { stored + [images: stored.images.findAll { it.entryID in ids }] }

    /** The id of each result's entry. */
    Map<String, Long> results() {
        stored.images.collectEntries { [it.metadata?.get('stainsvc.result'), it.entryID] }.findAll { it.key }
    }

    /** Those that QuPath has had. If one is missing now, someone removed it on purpose, as history.py explains. */
    Set<String> rememberResults() {
        Path file = path.resolveSibling('.stainsvc_qupath').resolve('history.json')
        Map before = JsonText.inOwnFile(file).entry_ids ?: [:], now = before + results()
        if (now != before) {
            Files.createDirectories(file.parent)
            Path draft = Files.writeString(Path.of("${file}.partial"), JsonText.of([format_version: 1, entry_ids: now]))
            Files.move(draft, file, StandardCopyOption.REPLACE_EXISTING)
        }
        now.findAll { it.value <= stored.lastID }.keySet()
    }
}
