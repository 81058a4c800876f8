"""One application for gunicorn, uWSGI and Uvicorn. Run as a program, it serves with Tornado."""

import asyncio

import work

PAGE = b"x" * 2000


def application(environ, start_response):
    work.do(environ["PATH_INFO"])
    start_response("200 OK", [("Content-Length", "2000")])
    return [PAGE]


def loading():
    """gunicorn listens before its workers load the application."""
    work.burn(1e9)


async def asgi(scope, receive, send):
    work.do(scope["path"])
    await send({"type": "http.response.start", "status": 200, "headers": [(b"content-length", b"2000")]})
    await send({"type": "http.response.body", "body": PAGE})


async def serve_with_tornado():
    import tornado.web

    class Handler(tornado.web.RequestHandler):
        def get(self):
            work.do(self.request.path)
            self.write(PAGE)

    tornado.web.Application([(".*", Handler)]).listen(8080)
    await asyncio.Event().wait()


if __name__ == "__main__":
    asyncio.run(serve_with_tornado())
