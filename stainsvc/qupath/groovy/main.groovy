import java.nio.file.Path
import qupath.lib.gui.QuPathGUI

def gui = QuPathGUI.getInstance()
if (gui == null) {
    throw new StainsvcError("This script needs QuPath's window. Without one, use `stainsvc qupath normalize`.")
}
def screens = new Screens(window: gui.getStage())
if (gui.getProject() == null) {
    screens.tell(['Open a project first.'])
} else {
    Path home = Path.of(System.getenv('STAINSVC_HOME') ?: System.getProperty('user.home') + '/.stainsvc')
    def setup = Setup.read(home, INSTALLED_COMMAND)
    new RoundTrip(setup: setup, project: new OpenProject(gui), screens: screens, defaultMethod: DEFAULT_METHOD).run()
}
