"""A REST catalog in front of any back end, as an ASGI application.

A request passes through these modules in order:

1. `app` speaks HTTP. It turns away what a web page could send, and reads a body of limited size.
2. `access` finds the client, and `routes` the handler and the grant that it needs. `oauth`
   gives clients their tokens.
3. `idempotency` makes sure that a repeated change is applied once.
4. The handlers in `namespaces`, `tables`, `commits`, `views`, `planning` and `signing` take a
   `Call` (`call`), and run on threads. They check every location with `places`, and `s3` works out
   what a request to sign would touch.
5. `refusals` turns any error into the protocol's reply, and `metrics` counts it.

Copies of the server share nothing but the catalog. What `loaded` and `planning` keep in memory is
only a cache.
"""
