"""Getting one address into one file, carrying on from where an earlier try stopped."""

from functools import partial
from http import HTTPStatus
from http.client import HTTPException
from pathlib import Path
from urllib.error import HTTPError, URLError
from urllib.request import Request, urlopen

from nextact.errors import NextactError, option
from nextact.limits import Limit
from nextact.utils.progress import progress

BLOCK = 2**16
TIMEOUT = 60
DOWNLOAD_BYTES = Limit(2**30, "bytes in one download")


class DownloadError(NextactError):
    """A dataset could not be downloaded. Nothing wrong was left where a reader would find it."""


def transfer(url: str, file: Path) -> None:
    """Add what `file` lacks. If the connection breaks, what has arrived stays for the next try."""
    have = file.stat().st_size if file.exists() else 0
    request = Request(url, headers={"Range": f"bytes={have}-"} if have else {})
    try:
        with urlopen(request, timeout=TIMEOUT) as response:
            if response.headers.get_content_type() == "text/html":
                raise DownloadError(
                    f"{url} gave a web page instead of the file. A proxy or a sign-in page may be "
                    "in the way. Open the address in a browser to see."
                )
            blocks = iter(partial(response.read1, BLOCK), b"")
            total = response.length and response.length // BLOCK + 1
            with file.open("ab" if response.status == HTTPStatus.PARTIAL_CONTENT else "wb") as out:
                for block in progress(blocks, url.rpartition("/")[2], total):
                    out.write(block)
                    DOWNLOAD_BYTES.check(out.tell(), url)
            if response.length:
                raise _broken(url, f"{response.length:,} bytes did not arrive")
    except HTTPError as error:
        error.close()
        # There is nothing beyond what is here, so the checksum will tell.
        if not (have and error.code == HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE):
            raise DownloadError(
                f"{url} answered {error.code} {error.reason}. Try again later, or from another "
                f"network, or give a {option('mirror')}."
            ) from error
    except URLError as error:
        raise DownloadError(f"Cannot reach {url}: {error.reason}. Check the connection.") from error
    except (HTTPException, ConnectionError, TimeoutError) as error:
        raise _broken(url, str(error) or type(error).__name__) from error


def _broken(url: str, cause: str) -> DownloadError:
    return DownloadError(f"The download of {url} broke off: {cause}. Run it again to resume.")
