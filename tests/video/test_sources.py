"""Cameras with habits of their own."""

import errno
import re
import socketserver
import threading
from contextlib import closing
from itertools import islice

import av
import numpy as np
import pytest

from nextact.live.sources import realtime_frames
from nextact.live.stopwatch import Stopwatch
from nextact.video import decoding


class Polled:
    """An open camera that has no frame ready before each one that it has, as on macOS."""

    def __init__(self, container, ready=True):
        self.streams, self.packets, self.ready = container.streams, container.demux(), ready

    def demux(self, _):
        if self.ready:
            if (packet := next(self.packets, None)) is None:
                return
            yield packet
        raise av.error.BlockingIOError(errno.EAGAIN, "Resource temporarily unavailable")


def test_a_camera_with_no_frame_ready_is_waited_for_but_not_for_ever(studio, tmp_path, monkeypatch):
    with av.open(str(studio.video(tmp_path / "a.mp4", studio.noise(20)))) as container:
        frames = decoding.decode(Polled(container), "camera")
        assert [frame.time for frame in frames] == [n / 8 for n in range(20)]
        monkeypatch.setattr(decoding, "PATIENCE_SECONDS", 0.01)
        with pytest.raises(av.FFmpegError):
            next(decoding.decode(Polled(container, ready=False), "camera"))


class UdpCamera(socketserver.StreamRequestHandler):
    """Speaks RTSP on loopback, and refuses to send its picture over TCP."""

    SDP = "v=0\r\nm=video 0 RTP/AVP 96\r\na=rtpmap:96 H264/90000\r\na=control:picture\r\n"

    def handle(self):
        while request := b"".join(iter(self.line, b"")).decode():
            status, body = "200 OK", self.SDP if request.startswith("DESCRIBE") else ""
            headers = [re.search(r"CSeq: \d+", request)[0], f"Content-Length: {len(body)}"]
            if request.startswith("SETUP"):
                self.server.asked.append("TCP" if "AVP/TCP" in request else "UDP")
                if ports := re.search(r"client_port=(\d+)-\d+", request):
                    port = ports[1]
                    headers += [f"Transport: RTP/AVP;unicast;{ports[0]}", "Session: 1"]
                else:
                    status = "461 Unsupported Transport"
            self.wfile.write("\r\n".join([f"RTSP/1.0 {status}", *headers, "", body]).encode())
            if request.startswith("PLAY"):
                self.play(port)

    def line(self):
        line = self.rfile.readline()
        return line if line.strip() else b""

    def play(self, port):
        with av.open(f"rtp://127.0.0.1:{port}", "w", format="rtp") as output:
            options = {"tune": "zerolatency"}
            track = output.add_stream("libx264", 25, options, width=32, height=32)
            for number in range(75):
                frame = av.VideoFrame.from_ndarray(np.full((32, 32, 3), 200, "B"), "rgb24")
                frame.pts = number
                output.mux(track.encode(frame))


@pytest.mark.slow
def test_rtsp_tries_tcp_and_falls_back_on_udp():
    with socketserver.TCPServer(("127.0.0.1", 0), UdpCamera) as server:
        server.asked = []
        threading.Thread(target=server.handle_request, daemon=True).start()
        url = f"rtsp://127.0.0.1:{server.server_address[1]}/a"
        frames = realtime_frames(url, Stopwatch(), threading.Event(), fps=None, give_up=0)
        with closing(frames):
            assert [round(f.picture().mean(), -1) for f in islice(frames, 3)] == [200] * 3
    assert server.asked == ["TCP", "UDP"]
