"""A home folder of the test's own, on any system."""


def home_variables(folder):
    places = {"HOME": folder, "USERPROFILE": folder}
    places |= {"APPDATA": folder / "AppData/Roaming", "LOCALAPPDATA": folder / "AppData/Local"}
    return {name: str(place) for name, place in places.items()}


def move_home(monkeypatch, folder):
    for name, value in home_variables(folder).items():
        monkeypatch.setenv(name, value)
