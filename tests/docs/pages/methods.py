def prepare(desk):
    desk.slides("reference.png", "patches/a.png")
