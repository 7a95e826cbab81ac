"""A web service around a saved model: python service.py MODEL, and then POST a record as JSON."""

import json
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from svmtree import Predictor


def make_server(path, port):
    model = Predictor.load(path)  # One serves all threads.

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            try:
                rows = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))))
                status, answer = 200, {"labels": model.predict(rows).tolist()}
            except ValueError as error:
                status, answer = 400, {"error": str(error)}
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps(answer).encode())

    return ThreadingHTTPServer(("127.0.0.1", port), Handler)


if __name__ == "__main__":
    make_server(sys.argv[1], 8000).serve_forever()
