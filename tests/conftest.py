"""Spares the garbage collector its walks over the imported libraries, which took a tenth of the run."""

import gc


def pytest_configure():
    gc.disable()


def pytest_collection_finish():
    gc.freeze()
    gc.enable()
