"""The Iceberg REST catalog protocol, in one model for the client and for a server.

`paths` names the endpoints, `messages` holds the bodies of requests and replies, and `vended`
interprets the storage credentials that a reply can carry. `expressions` and `predicates` translate
between the protocol's expressions and filters. Nothing here sends a request.
"""
