"""The yardstick for the service: on the same stack, score the arms and commit the body, and nothing else.

It has the service's own kernel, group commit and SQLite settings. It does not read the request's pool, check
an id, keep an index, take rewards or learn.
"""

import gc
import itertools
import sys

import msgspec
import numpy as np
import uvicorn
from starlette.applications import Starlette
from starlette.responses import Response
from starlette.routing import Route

import manyarm as ma
from manyarm.service.committer import Committer
from manyarm.service.processes import server_config
from manyarm.service.store.sqlite import SQLite


class Body(msgspec.Struct):
    context: list[float]


def main(model: str, store: str, port: str) -> None:
    bandit, database, decode = ma.load(model), SQLite(store, True), msgspec.json.Decoder(Body).decode
    database.run("CREATE TABLE bodies (body BLOB)")
    ids = itertools.count()

    def write(rows):
        with database.writing():
            database.insert("bodies", rows)
        return rows

    async def choose(request):
        body = await request.body()
        decision = bandit.choose(np.array(decode(body).context))
        await committer.commit([(body,)])
        answer = {"id": str(next(ids)), "arms": decision.arms, "propensities": decision.propensities}
        return Response(msgspec.json.encode(answer), media_type="application/json")

    committer = Committer(write)
    config = server_config(Starlette(routes=[Route("/v1/bandits/default/choose", choose, methods=["POST"])]))
    config.host, config.port = "127.0.0.1", int(port)
    bandit.choose(np.zeros(32))
    gc.freeze()
    uvicorn.Server(config).run()


if __name__ == "__main__":
    main(*sys.argv[1:])
