"""Where JupyterLab is installed, jsonschema spends seconds on importing this. That would flatter our ratios."""

raise ImportError("hidden by the benchmarks")
