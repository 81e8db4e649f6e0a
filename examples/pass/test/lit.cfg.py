import shlex

import lit.formats

config, lit_config = globals()["config"], globals()["lit_config"]
config.name = "Example pass"
config.suffixes = [".mlir"]
config.test_format = lit.formats.ShTest()
config.test_exec_root = lit_config.params["scratch"]
config.substitutions += [(f"%{name}", shlex.quote(lit_config.params[name])) for name in ("opt", "plugin")]
