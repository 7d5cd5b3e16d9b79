"""`hmmdt serve`: one recogniser behind HTTP, a WebSocket, a page and the Wyoming protocol.

`service` holds what they all share: the recognisers, the threads and the limits. `web` and
`home_assistant` each speak their protocol, and `run` opens their ports.
"""
