"""Making text from a user's file safe to show."""

import re

_CONTROL_CHARACTER = re.compile(
    r"""[\x00-\x1f\x7f-\x9f]            # The controls of ASCII and Latin-1,
      | [\u2028\u2029]                  # Unicode's ends of a line and of a paragraph,
      | [\u202a-\u202e\u2066-\u2069]    # what reverses the direction of writing,
      | [\ud800-\udfff]                 # and what stands for a byte of a file name that is not UTF-8.
    """,
    re.VERBOSE,
)


def printable(text: str) -> str:
    """The text on one line, with its control characters spelt out as in Python, so that it cannot steer a terminal."""
    return _CONTROL_CHARACTER.sub(lambda match: repr(match[0]).strip("'"), text)
