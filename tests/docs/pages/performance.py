def prepare(desk):
    desk.skip("bench", "it is a benchmark")
