"""Find and segment objects without labels. Importing is instant: the names in __init__.pyi load on first use."""


def __getattr__(name: str) -> object:
    import lazy_loader

    find, _, names = lazy_loader.attach_stub(__name__, __file__)
    globals()[name] = names if name == "__all__" else find(name)
    return globals()[name]


def __dir__() -> list[str]:
    return __getattr__("__all__")  # type: ignore[return-value]
