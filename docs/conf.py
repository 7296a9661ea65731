import svcmstats

project = "svcmstats"
author = "the svcmstats developers"
copyright = author
release = svcmstats.__version__

extensions = [
    "matplotlib.sphinxext.plot_directive",
    "numpydoc",
    "sphinx.ext.autodoc",
    "sphinx.ext.doctest",
]
exclude_patterns = ["_build"]
default_role = "py:obj"
html_theme = "furo"
html_title = "svcmstats"

autodoc_member_order = "bysource"
autodoc_typehints = "none"
numpydoc_show_class_members = False
plot_include_source = True  # which also makes the studies' code doctests
plot_formats = [("png", 130)]
plot_html_show_formats = plot_html_show_source_link = False

# Examples may write files, so they run in a folder of their own.
doctest_global_setup = """
import os, tempfile
_folder, _start = tempfile.TemporaryDirectory(), os.getcwd()
os.chdir(_folder.name)
"""
doctest_global_cleanup = """
import matplotlib.pyplot
matplotlib.pyplot.close("all")
os.chdir(_start)
_folder.cleanup()
"""
