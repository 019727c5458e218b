import qupath.lib.color.ColorDeconvolutionStains
import qupath.lib.gui.commands.ProjectCommands
import qupath.lib.images.ImageData
import qupath.lib.images.servers.ImageServerBuilder
import qupath.lib.images.servers.ImageServerMetadata
import qupath.lib.io.GsonTools

/**
 * The project in QuPath's window. But for starting, every call to QuPath is here.
 * QuPath imports the static methods of its class QP into scripts, and they win over ours of the same name.
 */
class OpenProject {
    private static final String PENDING = 'stainsvc.pending'

    private final gui
    private final opened
    private final Map<Long, Object> entries

    OpenProject(gui) {
        this.gui = gui
        opened = gui.getProject()
        entries = opened.getImageList().collectEntries { [it.getID() as long, it] }
    }

    ProjectFile saved() {
        opened.syncChanges()
        new ProjectFile(opened.getPath())
    }

    /** Masked, if the project masks names. */
    String nameOf(long id) { entries[id].getImageName() }

    List<String> unsavedNames() { unsaved().keySet()*.getImageName() }

    void saveOpenImages() { unsaved().each { entry, data -> entry.saveImageData(data) } }

    List<Long> pendingIds() { entries.findAll { metadataOf(it.value).containsKey(PENDING) }.keySet() as List }

    /** Returns its id. Nothing is added if QuPath cannot open the file. */
    long add(Map result, Map<String, String> metadata) {
        def source = entries[result.source]
        def builder = GsonTools.getInstance().fromJson(JsonText.of(result.builder), ImageServerBuilder.ServerBuilder)
        def entry = opened.addImage(checked(builder, result.builder.uri))
        entry.setImageName(result.name)
        entry.setDescription(source.getDescription())
        (metadataOf(source) + metadata).each { key, value -> putOrRemove(entry, key, value) }
        if (entry.respondsTo('getTags')) {
            entry.getTags().addAll(source.getTags())
        }
        long id = entry.getID() as long
        entries[id] = entry
        id
    }

    /** Gives a pending entry what it lacks, and returns its metadata, with `lacks` if that cannot be had. */
    Map<String, String> complete(long id) {
        def entry = entries[id]
        Map<String, String> metadata = metadataOf(entry)
        boolean isImported = metadata['stainsvc.project'] != opened.getCreationTimestamp().toString()
        def source = isImported ? null : entries[metadata['stainsvc.source'] as long]
        boolean needsObjects = metadata[PENDING] == 'objects'
        def shown = inViewers()[entry]  // which would otherwise be saved over what is written here
        def data = shown ?: entry.readImageData()
        def original = null
        try {
            original = source?.readImageData()
            if (original) {
                // Unlike readImageData, readHierarchy does not pass over a file that it cannot read.
                def objects = needsObjects ? Objects.requireNonNull(source.readHierarchy(), 'Damaged objects.') : null
                takeOver(original, data, objects)
            }
            applyTemplateStains(data, metadata['stainsvc.stains'])
            entry.saveImageData(data)
            entry.setThumbnail(ProjectCommands.getThumbnailRGB(data.getServer()))
        } finally {
            [original, shown ? null : data].findAll()*.getServer()*.close()
        }
        putOrRemove(entry, PENDING, null)
        opened.syncChanges()
        Screens.onScreen { gui.refreshProject() }
        needsObjects && !source ? metadata + [lacks: 'It has no annotations, as its source is not here.'] : metadata
    }

    private static checked(builder, String uri) {
        try {
            return builder.build().withCloseable { it.getBuilder() }
        } catch (Exception ignored) {
            throw new StainsvcError("QuPath cannot open ${uri}. Check that a path map covers the output folder.")
        }
    }

    private static void takeOver(original, data, objects) {
        def from = original.getServer().getMetadata(), to = data.getServer().getMetadata()
        if (from.getWidth() != to.getWidth() || from.getHeight() != to.getHeight()) {
            throw new StainsvcError('It differs in size from its source, so annotations would not line up. Remove it.')
        }
        if (from.pixelSizeCalibrated()) {  // a TIFF gives QuPath only the mean of the two
            data.updateServerMetadata(new ImageServerMetadata.Builder(to)
                .pixelSizeMicrons(from.getPixelWidthMicrons(), from.getPixelHeightMicrons()).build())
        }
        if (objects != null) {
            def hierarchy = data.getHierarchy()
            Set carried = objects.getRootObject().getChildObjects()*.getID() as Set
            List drawnSince = hierarchy.getRootObject().getChildObjects().findAll { !(it.getID() in carried) } as List
            hierarchy.setHierarchy(objects)
            hierarchy.addObjects(drawnSince)
            if (original.getImageType() != ImageData.ImageType.UNSET) {
                data.setImageType(original.getImageType())
            }
        }
    }

    /** QuPath keeps stain vectors only for a brightfield type. */
    private static void applyTemplateStains(data, String stains) {
        if (stains && data.getImageType() == ImageData.ImageType.UNSET) {
            String type = stains.contains('"DAB"') ? 'BRIGHTFIELD_H_DAB' : 'BRIGHTFIELD_H_E'
            data.setImageType(ImageData.ImageType.valueOf(type))
        }
        if (stains && data.isBrightfield()) {
            data.setColorDeconvolutionStains(ColorDeconvolutionStains.parseColorDeconvolutionStainsArg(stains))
        }
    }

    /** The data that viewers show, by entry. */
    private Map inViewers() {
        List shown = gui.getAllViewers()*.getImageData().findAll { it != null && opened.getEntry(it) != null }
        shown.collectEntries { [opened.getEntry(it), it] }
    }

    private Map unsaved() { inViewers().findAll { it.value.isChanged() } }

    // QuPath 0.6 replaced the methods for single keys with a map.

    private static Map<String, String> metadataOf(entry) {
        new LinkedHashMap<>(entry.respondsTo('getMetadata') ? entry.getMetadata() : entry.getMetadataMap())
    }

    private static void putOrRemove(entry, String key, String value) {
        if (entry.respondsTo('getMetadata')) {
            value == null ? entry.getMetadata().remove(key) : entry.getMetadata().put(key, value)
        } else {
            value == null ? entry.removeMetadataValue(key) : entry.putMetadataValue(key, value)
        }
    }
}
