"""Drives stomp.py. The argument is the version of STOMP: 10, 11 or 12."""

import base64
import json
import sys
import threading

import stomp

version = sys.argv[1]
output = threading.Lock()


def report(command, headers=None, body=b""):
    event = {"command": command, "headers": headers, "body": base64.b64encode(body or b"").decode()}
    with output:
        print(json.dumps(event), flush=True)


messages = {}


class Listener(stomp.ConnectionListener):
    def on_connected(self, frame):
        report("CONNECTED", frame.headers)

    def on_message(self, frame):
        messages[frame.headers["message-id"]] = frame.headers
        report("MESSAGE", frame.headers, frame.body)

    def on_receipt(self, frame):
        report("RECEIPT", frame.headers)

    def on_error(self, frame):
        report("ERROR", frame.headers, frame.body)

    def on_disconnected(self):
        report("CLOSED")


def connect(to):
    # By default stomp.py decodes every body as text, which damages a binary one.
    options = {"auto_decode": False}
    if to["beat"]:
        options["heartbeats"] = (to["beat"], to["beat"])
    if to["vhost"] and version != "10":
        options["vhost"] = to["vhost"]
    conn = getattr(stomp, "Connection" + version)([(to["host"], to["port"])], **options)
    conn.set_listener("", Listener())
    conn.connect(to["login"] or None, to["passcode"] or None, wait=True)
    return conn


def ack_arguments(headers):
    message = messages[headers["message-id"]]
    if version == "12":
        return [message["ack"]]
    if version == "11":
        return [message["message-id"], message["subscription"]]
    return [message["message-id"]]


conn = connect(json.loads(sys.stdin.readline()))
for line in sys.stdin:
    request = json.loads(line)
    command, headers = request["command"], request["headers"]
    if command == "SEND":
        body = base64.b64decode(request["body"])
        conn.send(headers.pop("destination"), body if request["binary"] else body.decode(), headers=headers)
    elif command == "SUBSCRIBE":
        conn.subscribe(**headers)
    elif command == "UNSUBSCRIBE":
        conn.unsubscribe(id=headers["id"])
    elif command in ("ACK", "NACK"):
        getattr(conn, command.lower())(*ack_arguments(headers), transaction=headers.get("transaction"))
    else:  # BEGIN, COMMIT, ABORT or DISCONNECT
        getattr(conn, command.lower())(**headers)
