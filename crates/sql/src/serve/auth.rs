//! Who gets in: the one user, by SCRAM, and over TLS if the server has a certificate.

use std::collections::HashMap;
use std::fmt::Debug;
use std::sync::Arc;

use async_trait::async_trait;
use futures::Sink;
use pgwire::api::auth::sasl::SASLAuthStartupHandler;
use pgwire::api::auth::sasl::scram::{ScramAuth, gen_salted_password};
use pgwire::api::auth::{
    AuthSource, DefaultServerParameterProvider, LoginInfo, Password, ServerParameterProvider,
    StartupHandler,
};
use pgwire::api::{ClientInfo, PgWireConnectionState};
use pgwire::error::{ErrorInfo, PgWireError, PgWireResult};
use pgwire::messages::{PgWireBackendMessage, PgWireFrontendMessage};
use runlake_store::sync::lock;

use super::connection::Connection;
use super::{USER, refusal, settings};

const ITERATIONS: usize = 4096;

/// The salted password.
pub(super) struct Verifier {
    salt: [u8; 16],
    salted: Vec<u8>,
}

impl Verifier {
    pub(super) fn new(password: &str) -> Self {
        let salt: [u8; 16] = rand::random();
        Self {
            salted: gen_salted_password(password, &salt, ITERATIONS),
            salt,
        }
    }
}

impl Debug for Verifier {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Verifier")
    }
}

#[async_trait]
impl AuthSource for Verifier {
    /// Any other user fails just as a wrong password does.
    async fn get_password(&self, login: &LoginInfo) -> PgWireResult<Password> {
        let salted = if login.user() == Some(USER) {
            self.salted.clone()
        } else {
            rand::random::<[u8; 32]>().into()
        };
        Ok(Password::new(Some(self.salt.into()), salted))
    }
}

/// The settings that a client is told when it is let in.
struct Reported(Arc<Connection>);

impl ServerParameterProvider for Reported {
    fn server_parameters<C: ClientInfo>(&self, client: &C) -> Option<HashMap<String, String>> {
        let mut parameters = DefaultServerParameterProvider::default();
        parameters.server_version = settings::SERVER_VERSION.into();
        parameters.is_superuser = false;
        parameters.time_zone = lock(&self.0.settings).unreported_zone()?;
        parameters.date_style = "ISO, MDY".into();
        parameters.client_encoding = Some("UTF8".into());
        parameters.server_parameters(client)
    }
}

pub(super) struct Startup {
    connection: Arc<Connection>,
    sasl: SASLAuthStartupHandler<Reported>,
}

impl Startup {
    pub(super) fn new(connection: Arc<Connection>) -> Self {
        let mut scram = ScramAuth::new(connection.shared.verifier.clone());
        scram.set_iterations(ITERATIONS);
        Self {
            sasl: SASLAuthStartupHandler::new(Arc::new(Reported(connection.clone())))
                .with_scram(scram),
            connection,
        }
    }
}

#[async_trait]
impl StartupHandler for Startup {
    async fn on_startup<C>(
        &self,
        client: &mut C,
        message: PgWireFrontendMessage,
    ) -> PgWireResult<()>
    where
        C: ClientInfo + Sink<PgWireBackendMessage> + Unpin + Send + Sync,
        C::Error: Debug,
        PgWireError: From<<C as Sink<PgWireBackendMessage>>::Error>,
    {
        let step = async {
            if self.connection.shared.requires_tls && !client.is_secure() {
                return Err(refusal(
                    "28000",
                    "this server requires TLS; connect with sslmode=require",
                ));
            }
            if let PgWireFrontendMessage::Startup(startup) = &message {
                lock(&self.connection.settings).configure(&startup.parameters)?;
            }
            self.sasl.on_startup(client, message).await?;
            if matches!(client.state(), PgWireConnectionState::ReadyForQuery) {
                self.connection.admit(client.pid_and_secret_key());
            }
            Ok(())
        };
        // After an error that is not fatal, pgwire would take queries.
        step.await.map_err(|error| {
            let mut info = ErrorInfo::from(error);
            info.severity = "FATAL".into();
            PgWireError::UserError(Box::new(info))
        })
    }
}
