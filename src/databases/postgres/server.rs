//! The server that holds a template and its copies, and the logins to it.

use postgres::Client;
use postgres::error::SqlState;

use crate::audit;
use crate::config::ServerUrl;
use crate::databases::error::{Error, Result};

/// Every name in here is ours, and holds only letters, digits and `_`.
pub(super) struct Server {
    /// A superuser.
    pub admin: ServerUrl,
    /// Also the name of the role that owns it, and the start of its copies' names.
    pub template: String,
    pub is_private: bool,
}

impl Server {
    pub fn admin_at(&self, database: &str) -> ServerUrl {
        ServerUrl { database: Some(database.to_owned()), ..self.admin.clone() }
    }

    pub fn owner_at(&self, database: &str) -> ServerUrl {
        let (user, password) = (Some(self.template.clone()), Some(self.password()));
        ServerUrl { user, password, identity: None, ..self.admin_at(database) }
    }

    /// The owner's. Every process can work it out, and nobody who lacks the superuser's.
    pub fn password(&self) -> String {
        let secret = [self.admin.password.as_deref().unwrap_or_default(), &self.template].concat();
        blake3::hash(secret.as_bytes()).to_hex()[..32].to_owned()
    }

    pub fn connect(&self) -> Result<Client> {
        connect(&self.admin)
    }

    /// Replaces any database of this name.
    pub fn copy_template(&self, name: &str) -> Result<()> {
        let (mut admin, template) = (self.connect()?, &self.template);
        drop_database(&mut admin, name)?;
        let mut create = format!("CREATE DATABASE {name} TEMPLATE {template} OWNER {template}");
        // It needs two checkpoints, which are cheap only without `fsync`. Version 14 knows no other way.
        let copies_files = "SELECT current_setting('server_version_num')::int >= 150000 \
                            AND NOT current_setting('fsync')::bool";
        if admin
            .query_typed_one(copies_files, &[])
            .map_err(failed("cannot copy its template"))?
            .get(0)
        {
            create += " STRATEGY FILE_COPY";
        }
        // A snapshot of a large template may keep it in use for longer than the server waits.
        while let Err(error) = admin.batch_execute(&create) {
            if error.code() != Some(&SqlState::OBJECT_IN_USE) {
                return Err(failed("cannot copy its template")(error));
            }
        }
        // What ALTER DATABASE has set is not copied.
        let oid = |name| format!("(SELECT oid FROM pg_database WHERE datname = '{name}')");
        let (copy, template) = (oid(name), oid(template));
        let settings = format!(
            "INSERT INTO pg_db_role_setting SELECT {copy}, setrole, setconfig \
             FROM pg_db_role_setting WHERE setdatabase = {template}"
        );
        admin.batch_execute(&settings).map_err(failed("cannot copy its template"))
    }
}

pub(super) fn connect(url: &ServerUrl) -> Result<Client> {
    audit::connect_postgres(url)
        .map_err(|error| Error::engine("cannot log in to its server")(error.cause()))
}

pub(super) fn drop_database(admin: &mut Client, name: &str) -> Result<()> {
    let sql = format!("DROP DATABASE IF EXISTS {name} WITH (FORCE)");
    admin.batch_execute(&sql).map_err(failed("cannot drop an old copy"))
}

/// For `map_err`. The client's own words for an error of the server's are only "db error".
pub(super) fn failed(what: &'static str) -> impl Fn(postgres::Error) -> Error {
    move |error| Error::engine(what)(audit::Error::from(error).cause())
}
