"""The canonical forms of scf ops. Importing a module registers its patterns."""

from pymlir.dialects.scf.canonical import branches, loops, parallel, passed_values  # noqa: F401
