"""The built-in augmenters. They are found through entry points, like any other plugin."""
