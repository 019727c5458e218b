"""The form of a template's name in the catalog, which a command must know before it imports a database library."""

import re

TEMPLATE_NAME = r"\w[\w-]{0,63}"
TEMPLATE_REFERENCE = re.compile(rf"({TEMPLATE_NAME})(?:@([0-9]{{1,9}}))?")
