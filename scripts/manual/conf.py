"""Sphinx's settings."""

from importlib import metadata

project = "slurmfault"
release = metadata.version(project)
extensions = ["myst_parser", "sphinx.ext.autodoc"]
myst_heading_anchors = 3
default_role = "code"
autodoc_default_options = {"members": True}
autodoc_member_order = "bysource"
autodoc_preserve_defaults = True
add_module_names = False
python_use_unqualified_type_names = True
maximum_signature_line_length = 90
toc_object_entries_show_parents = "hide"
smartquotes = False  # it would turn the two dashes of an option into one
html_theme = "furo"
html_show_copyright = False
html_copy_source = False
