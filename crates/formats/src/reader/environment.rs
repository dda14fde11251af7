//! What a format is told of this user, in order to name the places of its sessions.

use std::ffi::OsString;
use std::path::PathBuf;

/// The home folder and the environment variables of this user.
pub struct Environment {
    pub home: Option<PathBuf>,
    /// The value of a variable, unless it is unset or empty.
    pub variable: fn(&str) -> Option<OsString>,
}

impl Environment {
    /// Each of `inside`, below the folder that `variable` names, or else below `usual` in the home folder.
    pub(crate) fn paths(&self, variable: &str, usual: &str, inside: &[&str]) -> Vec<PathBuf> {
        let root = match ((self.variable)(variable), &self.home) {
            (Some(named), _) => PathBuf::from(named),
            (None, Some(home)) => home.join(usual),
            (None, None) => return Vec::new(),
        };
        inside.iter().map(|name| root.join(name)).collect()
    }

    pub(crate) fn in_home(&self, inside: &[&str]) -> Vec<PathBuf> {
        let home = self.home.iter();
        home.flat_map(|home| inside.iter().map(|name| home.join(name)))
            .collect()
    }

    /// Each of `inside`, below the folders in which desktop programs keep their data on macOS, Windows and Linux.
    pub(crate) fn in_app_data(&self, inside: &[&str]) -> Vec<PathBuf> {
        let mut roots = self.in_home(&["Library/Application Support"]);
        roots.extend(self.paths("APPDATA", "AppData/Roaming", &[""]));
        roots.extend(self.paths("XDG_CONFIG_HOME", ".config", &[""]));
        let roots = roots.iter();
        roots
            .flat_map(|root| inside.iter().map(|name| root.join(name)))
            .collect()
    }
}
