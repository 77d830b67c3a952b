"""A broker with TLS, SCRAM and ACLs. Its plain listener is the administrator's."""

from confluent_kafka import admin
from cryptography.hazmat.primitives import serialization

from cli.stack.kafka import Kafka
from cli.stack.ports import HOST, free_port

PASSWORD = "kafka-password"


class SecuredKafka(Kafka):
    def __init__(self, data_dir, authority):
        super().__init__(data_dir)
        self.secure_address = f"{HOST}:{free_port()}"
        self._keystore = data_dir / "broker.pem"
        certificate = authority.issue_cert(HOST)
        key = serialization.load_pem_private_key(certificate.private_key_pem.bytes(), None)
        pkcs8 = key.private_bytes(
            serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
        )
        self._keystore.write_bytes(pkcs8 + certificate.cert_chain_pems[0].bytes())

    def start(self):
        super().start()
        self.admin = admin.AdminClient({"bootstrap.servers": self.bootstrap_servers})

    def add_user(self, user):
        scram = admin.ScramCredentialInfo(admin.ScramMechanism.SCRAM_SHA_256, 4096)
        _wait(
            self.admin.alter_user_scram_credentials(
                [admin.UserScramCredentialUpsertion(user, scram, PASSWORD.encode())]
            )
        )

    def create_topics(self, names):
        _wait(self.admin.create_topics([admin.NewTopic(name, 1) for name in names]))

    def allow(self, user, rights):
        """Each right is a resource type, a name and an operation."""
        literal, allow = admin.ResourcePatternType.LITERAL, admin.AclPermissionType.ALLOW
        acls = [
            admin.AclBinding(resource, name, literal, f"User:{user}", "*", operation, allow)
            for resource, name, operation in rights
        ]
        _wait(self.admin.create_acls(acls))

    def _properties(self, node):
        plain = super()._properties(node)
        scram = "org.apache.kafka.common.security.scram.ScramLoginModule required;"
        return plain | {
            "listeners": f"{plain['listeners']},SECURE://{self.secure_address}",
            "advertised.listeners": f"{plain['advertised.listeners']},SECURE://{self.secure_address}",
            "listener.security.protocol.map": f"{plain['listener.security.protocol.map']},SECURE:SASL_SSL",
            "listener.name.secure.sasl.enabled.mechanisms": "SCRAM-SHA-256",
            "listener.name.secure.scram-sha-256.sasl.jaas.config": scram,
            "ssl.keystore.type": "PEM",
            "ssl.keystore.location": self._keystore,
            "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
            "super.users": "User:ANONYMOUS",
        }


def _wait(futures):
    for future in futures.values():
        future.result()
