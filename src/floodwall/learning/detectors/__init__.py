"""One file a model. See `shared.contract` for what such a file holds."""

import pkgutil

from floodwall.support.errors import InputError


def available() -> list[str]:
    return [module.name for module in pkgutil.iter_modules(__path__) if not module.ispkg]


def require_known(name: str) -> None:
    if name not in available():
        raise InputError(f"params.yaml: there is no detector called {name}. Choose from {', '.join(available())}.")
