"""The bundled dialects: a module or package each, imported when its name is first met."""
