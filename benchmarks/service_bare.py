"""The yardstick for the service: on the same stack, score the arms and commit the body, and nothing else.

It has the service's own router, kernel, group commit and database settings, and like it no middleware. It
does not check an id, keep an index, take rewards or learn. Unless it is told to take the `whole` request, it
reads only an array of features, and not the pool.
"""

import gc
import itertools
import sys

import msgspec
import numpy as np
import uvicorn
from starlette.routing import Route, Router

import manyarm as ma
from manyarm.service.chooser import warm_up
from manyarm.service.committer import Committer
from manyarm.service.server import server_config
from manyarm.service.store.store import database_at


class Body(msgspec.Struct):
    context: list[float]


def main(model: str, store: str, port: str, whole: str = "") -> None:
    bandit, database, decode = ma.load(model), database_at(store, True), msgspec.json.Decoder(Body).decode
    database.run("CREATE TABLE bodies (body BYTEA)")
    ids = itertools.count()

    def write(rows):
        with database.writing():
            database.insert("bodies", rows)
        return rows

    class Choose:
        async def __call__(self, scope, receive, send):
            body, message = b"", {"more_body": True}
            while message.get("more_body"):
                body += (message := await receive())["body"]
            if whole:
                decision = bandit.choose(**msgspec.json.decode(body))
            else:
                decision = bandit.choose(np.array(decode(body).context))
            await committer.commit([(body,)])
            answer = msgspec.json.encode(
                {"id": str(next(ids)), "arms": decision.arms, "propensities": decision.propensities}
            )
            headers = [(b"content-type", b"application/json"), (b"content-length", b"%d" % len(answer))]
            await send({"type": "http.response.start", "status": 200, "headers": headers})
            await send({"type": "http.response.body", "body": answer})

    committer = Committer(write)
    config = server_config(Router([Route("/v1/bandits/default/choose", Choose())]), 1)
    config.host, config.port = "127.0.0.1", int(port)
    warm_up(bandit.policy)
    gc.freeze()
    uvicorn.Server(config).run()


if __name__ == "__main__":
    main(*sys.argv[1:])
