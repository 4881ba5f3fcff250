"""`goodput presets`."""

from goodput.cli.output import JsonFlag


def command(as_json: JsonFlag = False) -> None:
    """List the bundled scenarios and failure profiles.

    \b
    Example:
      goodput presets
      goodput plan --preset bloom-176b
    """
    from goodput.files.documents import dump_json
    from goodput.plaintext import labelled
    from goodput.scenarios import bundled

    presets = {name: bundled.read_preset(name)["name"] for name in bundled.preset_names()}
    profiles = {name: bundled.read_profile(name).description for name in bundled.profile_names()}
    if as_json:
        listing = {"version": 1, "presets": presets, "profiles": profiles, "warnings": []}
        print(dump_json(listing), end="")
        return
    for title, names in (("Scenarios (--preset)", presets), ("\nFailures (--profile)", profiles)):
        print(title)
        print(labelled(((f"  {name}", words) for name, words in names.items()), indent=24))
