import java.util.concurrent.Callable
import java.util.concurrent.FutureTask
import javafx.application.Platform
import javafx.beans.InvalidationListener
import javafx.scene.control.Button
import javafx.scene.control.ButtonBar
import javafx.scene.control.ButtonType
import javafx.scene.control.ComboBox
import javafx.scene.control.Dialog
import javafx.scene.control.Label
import javafx.scene.control.ListView
import javafx.scene.control.PasswordField
import javafx.scene.control.ProgressBar
import javafx.scene.control.SelectionMode
import javafx.scene.control.TextArea
import javafx.scene.control.TextField
import javafx.scene.layout.GridPane
import javafx.scene.layout.HBox
import javafx.scene.layout.Priority
import javafx.scene.layout.VBox
import javafx.stage.FileChooser
import javafx.stage.Window

/** An item of a list, and what choosing it means. */
class Offered {
    String label
    def value

    String toString() { label }
}

/** The dialogs, in plain JavaFX. Its methods are called from the script's thread, and wait for the answer. */
class Screens {
    static final int WIDTH = 560
    private static final ButtonType START = new ButtonType('Normalize', ButtonBar.ButtonData.OK_DONE)
    private static final ButtonType SETUP = new ButtonType('Settings', ButtonBar.ButtonData.LEFT)

    Window window

    boolean agrees(String question) {
        onScreen { answerTo(dialogWith(null, paragraph(question), ButtonType.YES, ButtonType.NO)) == ButtonType.YES }
    }

    void tell(List<String> lines) { onScreen { answerTo(dialogWith(null, scrolling(lines), ButtonType.OK)) } }

    /** A request, [wantsSetup: true], or null. */
    Map ask(Map offer) {
        onScreen {
            def form = new RequestForm(offer, window)
            def dialog = dialogWith('Normalize on ' + offer.place, form.pane, SETUP, START, ButtonType.CANCEL)
            form.whenChanged { dialog.dialogPane.lookupButton(START).disable = !form.isComplete() }
            def pressed = answerTo(dialog)
            pressed == START ? form.request() : pressed == SETUP ? [wantsSetup: true] : null
        }
    }

    boolean editSetup(Setup setup) {
        onScreen {
            Map<String, TextField> fields = [
                url: new TextField(promptText: 'Empty, to normalize on this computer'),
                token: new PasswordField(),
                program: new TextField(promptText: setup.command().join(' ')),
                outputFolder: new TextField(promptText: 'normalized, in the folder of the project'),
            ]
            fields.each { name, field -> field.text = setup[name] }
            def pane = rows(['Address of the service': fields.url, 'Token': fields.token,
                'Or the stainsvc program': fields.program, 'and its output folder': fields.outputFolder])
            boolean isSaved = answerTo(dialogWith('Settings', pane, ButtonType.OK, ButtonType.CANCEL)) == ButtonType.OK
            if (isSaved) {
                fields.each { name, field -> setup[name] = field.text.trim() }
            }
            isSaved
        }
    }

    /** `work` gets a ProgressPane, and runs on this thread. */
    def withProgress(Closure work) {
        ProgressPane progress = onScreen { new ProgressPane() }
        Dialog dialog = onScreen {
            def shown = dialogWith(null, progress.pane, new ButtonType('Stop', ButtonBar.ButtonData.CANCEL_CLOSE))
            shown.onHidden = { progress.stop() }
            shown.show()
            shown
        }
        try {
            return work(progress)
        } finally {
            onScreen { dialog.close() }
        }
    }

    static GridPane rows(Map controls) {
        def pane = new GridPane(hgap: 10, vgap: 8, prefWidth: WIDTH)
        controls.eachWithIndex { label, control, row ->
            pane.addRow(row, new Label(text: label, minWidth: Label.USE_PREF_SIZE), control)
            control.maxWidth = Double.MAX_VALUE
            GridPane.setHgrow(control, Priority.ALWAYS)
        }
        pane
    }

    static Label paragraph(String text) {
        new Label(text: text, wrapText: true, prefWidth: WIDTH, minHeight: Label.USE_PREF_SIZE)
    }

    static TextArea scrolling(List lines) {
        new TextArea(text: lines.join('\n'), editable: false, wrapText: true, prefWidth: WIDTH, prefRowCount: 8)
    }

    Dialog dialogWith(String heading, content, ButtonType... buttons) {
        def dialog = new Dialog(title: 'Stain normalization', headerText: heading, resizable: true)
        dialog.initOwner(window)
        dialog.dialogPane.content = content
        dialog.dialogPane.buttonTypes.addAll(buttons)
        dialog
    }

    static ButtonType answerTo(Dialog dialog) { dialog.showAndWait().orElse(null) }

    static <T> T onScreen(Closure<T> action) {
        def task = new FutureTask<T>(action as Callable)
        Platform.isFxApplicationThread() ? task.run() : Platform.runLater(task)
        task.get()
    }
}

class ProgressPane {
    final ProgressBar bar = new ProgressBar(prefWidth: Screens.WIDTH)
    final Label note = Screens.paragraph('Starting')
    final VBox pane = new VBox(8, note, bar)
    private volatile boolean wasStopped

    /** A share below 0 is unknown. */
    void show(double share, String text) {
        Platform.runLater {
            bar.progress = share
            note.text = text
        }
    }

    void stop() { wasStopped = true }

    boolean isStopped() { wasStopped }
}

/** Which images, the look to reach, and the method. */
class RequestForm {
    final ListView<Offered> images = new ListView<>(prefHeight: 200)
    final ComboBox<Offered> look = new ComboBox<>(), match = new ComboBox<>(), method = new ComboBox<>()
    final TextField file = new TextField(promptText: 'A file, or a name in the catalog')
    final VBox pane = new VBox(8)

    RequestForm(Map offer, Window window) {
        List<Offered> ready = offer.images.collect { new Offered(label: it.name, value: it.id) }
        images.items.addAll(ready)
        images.selectionModel.selectionMode = SelectionMode.MULTIPLE
        images.selectionModel.selectAll()
        match.items.addAll(ready)
        look.items.addAll(looksIn(offer.looks))
        method.items.addAll(offer.methods.collect { new Offered(label: it.name + ': ' + it.summary, value: it.name) })
        [look, match, method]*.selectionModel*.selectFirst()
        def browse = new Button('Browse')
        browse.onAction = { file.text = new FileChooser().showOpenDialog(window)?.path ?: file.text }
        def fileRow = new HBox(8, file, browse)
        HBox.setHgrow(file, Priority.ALWAYS)
        Map controls = ['Look to reach': look, 'Image to match': match, 'File': fileRow, 'Method': method]
        pane.children.addAll(new Label('Images. Hold Ctrl, Cmd or Shift to pick several.'), images)
        pane.children.add(Screens.rows(controls.findAll { offer.looks == null || it.value != fileRow }))
        if (offer.skipped) {
            def reasons = Screens.scrolling(offer.skipped.collect { it.name + ': ' + it.problem })
            pane.children.addAll(new Label("${offer.skipped.size()} cannot be normalized:"), reasons)
            reasons.prefRowCount = 3
        }
        whenChanged {
            match.disable = !look.value.value.containsKey('template_from')
            fileRow.disable = !needsFile()
            method.disable = look.value.value.containsKey('model')
        }
    }

    void whenChanged(Closure action) {
        [look.valueProperty(), file.textProperty(), images.selectionModel.selectedItems].each {
            it.addListener({ action() } as InvalidationListener)
        }
        action()
    }

    boolean isComplete() { !images.selectionModel.isEmpty() && (!needsFile() || file.text.trim()) }

    /** With the fields of POST /qupath/jobs. */
    Map request() {
        Map request = [ids: images.selectionModel.selectedItems*.value, method: method.value.value]
        look.value.value.each { key, value ->
            request[key] = value ?: key == 'template_from' ? match.value.value : file.text.trim()
        }
        request.findAll { it.key != 'method' || !request.model }  // a model implies its method
    }

    boolean needsFile() { look.value.value.any { key, value -> key != 'template_from' && !value } }

    /** Each value is a part of the request. Where that is null, another control has it. */
    private static List<Offered> looksIn(Map<String, List<String>> catalog) {
        List<Offered> looks = [
            new Offered(label: 'The built-in H&E', value: [:]),
            new Offered(label: 'Match an image of this project', value: [template_from: null]),
        ]
        ['template', 'model'].each { kind ->
            looks += catalog == null ? new Offered(label: "A ${kind} file", value: [(kind): null])
                : catalog[kind].collect { new Offered(label: "The ${kind} ${it}", value: [(kind): it]) }
        }
        looks
    }
}
