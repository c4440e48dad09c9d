"""For `anybatch doctor`, which imports no engine: prints what has changed in the one named."""

import sys
from importlib.util import find_spec
from pkgutil import resolve_name

from anybatch.errors import ConfigError

if __name__ == "__main__":
    internals = resolve_name(f"anybatch.engines.{sys.argv[1]}.internals:INTERNALS")
    try:
        print(*filter(None, internals.check(without="\0" if find_spec("cwltool") else "cwl").values()))
    except ConfigError as error:
        sys.exit(str(error))
