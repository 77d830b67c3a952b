import pytest
import trustme


@pytest.fixture(scope="session")
def authority():
    """The company's own certificate authority."""
    return trustme.CA()


@pytest.fixture(scope="session")
def ca_file(authority, data_dir):
    authority.cert_pem.write_to_path(path := data_dir / "company-ca.pem")
    return str(path)
