//! The rules of the seam, checked on a bare selector. Each function is named for its rule.

pub(crate) mod accept;
pub(crate) mod arm;
pub(crate) mod bulk;
pub(crate) mod detach;
pub(crate) mod dropping;
pub(crate) mod end_of_input;
pub(crate) mod fairness;
pub(crate) mod model;
pub(crate) mod opening;
pub(crate) mod pause;
pub(crate) mod quirks;
pub(crate) mod receive;
pub(crate) mod refusals;
pub(crate) mod send;
pub(crate) mod send_file;
pub(crate) mod splice;
pub(crate) mod timeouts;
pub(crate) mod tokens;
pub(crate) mod wake_ups;
