"""The records of an API that pages by Link headers, into a file."""

import clearwell as cw

api = cw.Pipeline("api", source=cw.Api("{source}", paging="link"), target="{target}")
