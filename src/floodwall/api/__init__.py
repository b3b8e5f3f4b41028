"""The HTTP interface, as a plain ASGI application. serving/service.py runs it under BentoML."""
