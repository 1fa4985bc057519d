"""All that the reward needs to know about the tagging task: how to read an answer."""

TAGS = ["billing", "delivery", "account", "damage"]


def parse_tags(text: str, size: int) -> list[bool] | None:
    """Read `Tags: billing, damage` or `Tags: none` as one flag per tag. Anything else is invalid."""
    heading, _, listed = text.strip().lower().removesuffix(".").partition(":")
    named = {name.strip() for name in listed.split(",")}
    if heading != "tags" or not (named == {"none"} or named <= set(TAGS)):
        return None
    return [tag in named for tag in TAGS]
