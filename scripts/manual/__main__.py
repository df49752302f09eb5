"""Write the generated pages, and build the manual: python -m scripts.manual FOLDER"""

import sys
from pathlib import Path

from scripts.manual import site

for path, text in site.generated_pages().items():
    (site.CHECKOUT / path).write_text(text)
sys.exit(site.build(Path(sys.argv[1])))
