"""`python aws_stand_in.py PORT FILE`: moto on loopback, which has no instances of the types that FILE lists.

The subnet of each refused launch is added to FILE.refused.
"""

import io
import sys
from pathlib import Path

from moto.server import DomainDispatcherApplication, create_backend_app
from werkzeug import Request, Response, run_simple

REFUSAL = """<Response><Errors><Error>
<Code>InsufficientInstanceCapacity</Code><Message>None in this zone.</Message>
</Error></Errors></Response>"""

port, sold_out = int(sys.argv[1]), Path(sys.argv[2])
moto = DomainDispatcherApplication(create_backend_app)


def application(environ, start_response):
    request = Request(environ)
    if "/ec2/" in request.headers.get("Authorization", ""):
        body = request.get_data()
        environ["wsgi.input"] = io.BytesIO(body)
        if request.form["Action"] == "RunInstances" and request.form["InstanceType"] in sold_out.read_text().split():
            with sold_out.with_suffix(".refused").open("a") as refused:
                print(request.form["SubnetId"], file=refused)
            return Response(REFUSAL, 500)(environ, start_response)
    return moto(environ, start_response)


run_simple("127.0.0.1", port, application, threaded=True)
