import com.google.gson.JsonParseException
import java.net.http.HttpClient
import java.net.http.HttpRequest
import java.net.http.HttpResponse
import java.time.Duration

/** Normalizes on a service. It sends the entries, so the server need only see the slides, not the project. */
class ServiceRunner {
    private static final int AT_ONCE = 100  // entries, of about 1 kB each
    private static final List<String> UNFINISHED = ['queued', 'running', 'publishing']

    private final Setup setup
    private final HttpClient http = HttpClient.newBuilder().version(HttpClient.Version.HTTP_1_1)
        .connectTimeout(Duration.ofSeconds(5)).build()

    ServiceRunner(Setup setup) { this.setup = setup }

    String place() { 'the service at ' + setup.url }

    List<Map> plugins() { items('/plugins') }

    /** The names of those in its catalog. */
    Map<String, List<String>> looks() {
        ['template', 'model'].collectEntries { kind ->
            [kind, items("/${kind}s").findAll { !it.retired_at }*.name.unique().findAll { !it.startsWith('qupath-') }]
        }
    }

    List<Map> entries(ProjectFile project) { inBatches('entries', project, project.ids()) }

    List<Map> finished(ProjectFile project) { inBatches('results', project, project.ids()).findResults { it.result } }

    /** Returns [results: what to add, problems: by entry id]. Jobs go on if the waiting is stopped. */
    Map normalize(ProjectFile project, Map request, progress) {
        List<Map> queued = inBatches('jobs', project, request.ids, request.findAll { it.key != 'ids' })
        List<Map> outcomes = queued.findAll { it.job }
        Set<Long> jobs = outcomes*.job as Set
        while (outcomes.any { it.state in UNFINISHED } && !progress.isStopped()) {
            Thread.sleep(500 + 5 * outcomes.size())
            List<Map> ended = outcomes.findAll { !(it.state in UNFINISHED) }
            try {
                List<Long> waiting = outcomes.findAll { it.state in UNFINISHED }*.entry
                outcomes = ended + inBatches('results', project, waiting).findAll { it.job in jobs }
                double done = outcomes.sum(0) { it.state in UNFINISHED ? it.progress : 1 }
                progress.show(done / jobs.size(), 'Normalizing on ' + place())
            } catch (ServiceAway away) {
                progress.show(-1, away.message + ' Still waiting.')
            }
        }
        def failures = queued.findAll { !it.job } + outcomes.findAll { !it.result }
        [results: outcomes.findResults { it.result }, problems: failures.collectEntries { [it.entry, problemOf(it)] }]
    }

    private static String problemOf(Map outcome) {
        if (outcome.state in UNFINISHED) {
            return 'It goes on without you. Run this script again later to add it.'
        }
        outcome.error ?: "It is ${outcome.state}. ${outcome.reasons.join(' ')}"
    }

    private List<Map> inBatches(String route, ProjectFile project, List<Long> ids, Map fields = [:]) {
        ids.collate(AT_ONCE).findAll().collectMany { batch ->
            items('/qupath/' + route, fields + [ids: batch, project: project.having(batch + [fields.template_from])])
        }
    }

    private List<Map> items(String route, Map body = null) {
        HttpResponse<String> response
        try {
            response = http.send(requestFor(route, body), HttpResponse.BodyHandlers.ofString())
        } catch (IllegalArgumentException ignored) {  // whose message may hold the token
            throw new StainsvcError('Write the address as http://HOST:PORT, and the token as it was given to you.')
        } catch (IOException ignored) {
            throw new ServiceAway("No answer from ${setup.url}. Check the address, and that the service is running.")
        }
        Map answer = null
        try {
            answer = JsonText.parse(response.body())
        } catch (JsonParseException ignored) {
            // A proxy's page, or another program's.
        }
        if (answer?.items instanceof List) {
            return answer.items
        }
        String detail = answer?.detail ?: "${setup.url} did not answer as stainsvc does (${response.statusCode()})."
        throw response.statusCode() in 502..504 ? new ServiceAway(detail) : new StainsvcError(detail)
    }

    private HttpRequest requestFor(String route, Map body) {
        def request = HttpRequest.newBuilder(URI.create(setup.url.replaceAll('/+$', '') + '/api/v1' + route))
            .header('Authorization', 'Bearer ' + setup.token).timeout(Duration.ofMinutes(2))
        (body ? request.POST(HttpRequest.BodyPublishers.ofString(JsonText.of(body))) : request).build()
    }
}
