import java.nio.file.Files
import java.nio.file.Path
import java.util.concurrent.TimeUnit

/** Normalizes on this computer, through the `stainsvc` command. It has the methods of ServiceRunner. */
class CommandRunner {
    private static final int AT_ONCE = 1000  // entries, whose ids must fit into a Windows command line

    private final Setup setup

    CommandRunner(Setup setup) { this.setup = setup }

    String place() { 'this computer' }

    List<Map> plugins() { linesOf(['plugins']) }

    /** Null, as the command takes any file. */
    Map<String, List<String>> looks() { null }

    List<Map> entries(ProjectFile project) { linesOf(['qupath', 'list', project.path]) }

    List<Map> finished(ProjectFile project) {
        Path folder = Files.isDirectory(outputFolder(project)) ? outputFolder(project) : project.path.parent
        linesOf(['qupath', 'sync', project.path, '-o', folder, '--dry-run'])
    }

    Map normalize(ProjectFile project, Map request, progress) {
        List options = ['method', 'template', 'model', 'template_from'].findAll { request[it] != null }
            .collect { '--' + it.replace('_', '-') + '=' + request[it] }
        Path folder = outputFolder(project).resolve(folderName(project, request, options))
        List<List<Long>> batches = request.ids.collate(AT_ONCE)
        List<Map> outcomes = []
        batches.eachWithIndex { ids, number ->
            if (!progress.isStopped()) {
                List command = ['qupath', 'normalize', project.path, '-o', folder, '--progress', *options]
                outcomes += linesOf(command + ids.collect { '--id=' + it }, progress) { share ->
                    progress.show((number + share) / batches.size(), 'Normalizing on this computer')
                }
            }
        }
        Map problems = (request.ids - outcomes*.entry).collectEntries { [it, 'It was stopped.'] }
        outcomes.findAll { !it.output }.each { problems[it.entry] = it.error ?: 'It is held. ' + it.reasons.join(' ') }
        [results: outcomes.findResults { it.result }, problems: problems]
    }

    private Path outputFolder(ProjectFile project) {
        project.path.resolveSibling(setup.outputFolder ?: 'normalized').normalize()
    }

    /** One for each choice of method and look, so that trying another never meets the results of the last. */
    private static String folderName(ProjectFile project, Map request, List options) {
        String file = request.template ?: request.model
        List choice = [project.stored.createTimestamp, options, file ? new File(file).lastModified() : 0]
        String prefix = request.method ?: 'model'
        prefix + '-' + choice.toString().sha256().take(8)
    }

    /** What the command prints, other than its progress. No shell sees the arguments. */
    private List<Map> linesOf(List arguments, progress = null, Closure onProgress = null) {
        File messages = Files.createTempFile('stainsvc', '.log').toFile()
        Process process = null
        try {
            def builder = new ProcessBuilder((setup.command() + arguments + '--json')*.toString())
            builder.environment().put('PYTHONUTF8', '1')
            process = builder.redirectError(messages).start()
            List<Map> lines = []
            Thread reader = Thread.startDaemon {
                process.inputStream.eachLine('UTF-8') { String text ->
                    Map line = text.startsWith('{') ? JsonText.parse(text) : [:]
                    if (line.containsKey('progress')) {
                        onProgress(line.progress)
                    } else if (line) {
                        lines << line
                    }
                }
            }
            while (!process.waitFor(100, TimeUnit.MILLISECONDS)) {
                if (progress?.isStopped()) {
                    process.toHandle().destroy()  // which, unlike the process's own, leaves its output to be read
                    process.waitFor()
                }
            }
            reader.join()
            if (process.exitValue() && !lines && !progress?.isStopped()) {
                List<String> said = messages.readLines('UTF-8').findAll()
                throw new StainsvcError(said ? said.last() - 'error: ' : 'The stainsvc command failed without a word.')
            }
            return lines
        } catch (IOException ignored) {
            throw new StainsvcError("${setup.command()[0]} cannot be run. Name the stainsvc program, or a service.")
        } finally {
            process?.destroy()
            messages.delete()
        }
    }
}
