"""QGIS's proxy settings as the variables that other programs read."""

from urllib.parse import quote, urlsplit

from qgis.core import QgsNetworkAccessManager
from qgis.PyQt.QtNetwork import QNetworkProxy


def proxy_variables() -> dict[str, str]:
    network = QgsNetworkAccessManager.instance()
    proxy = network.fallbackProxy()
    if not proxy.hostName():
        return {}  # pip and the installer find the system's proxy by themselves.
    scheme = "socks5" if proxy.type() == QNetworkProxy.ProxyType.Socks5Proxy else "http"
    login = f"{quote(proxy.user(), safe='')}:{quote(proxy.password(), safe='')}@"
    address = f"{scheme}://{login if proxy.user() else ''}{proxy.hostName()}:{proxy.port()}"
    variables = {"HTTP_PROXY": address, "HTTPS_PROXY": address}
    if direct := [urlsplit(url).hostname or url for url in network.noProxyList() if url]:
        variables["NO_PROXY"] = ",".join(direct)
    return variables | {name.lower(): value for name, value in variables.items()}
