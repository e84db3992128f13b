//! A compiled model. These are the signatures that the command line is written against; the emitters replace this file.
#![allow(missing_docs)]

use proc_macro2::TokenStream;
use sofie_core::{Dim, Error, RModel, Result};

use crate::Options;

pub enum Embed {
    File(String),
    Literal,
}

pub struct StepSummary {
    pub kernel: String,
    pub nodes: Vec<String>,
    pub outputs: Vec<String>,
    pub flops: Dim,
}

pub struct BlockSummary {
    pub name: String,
    pub offset: usize,
    pub bytes: usize,
    pub first: usize,
    pub last: usize,
}

pub struct Summary {
    pub inputs: Vec<(String, String)>,
    pub outputs: Vec<(String, String)>,
    pub parameters: Vec<String>,
    pub steps: Vec<StepSummary>,
    pub blocks: Vec<BlockSummary>,
    pub flops: Dim,
    pub weight_bytes: usize,
    pub arena_bytes: usize,
    pub features: Vec<&'static str>,
}

pub enum Compiled {}

impl Compiled {
    pub fn source(&self, _: &Embed) -> String {
        match *self {}
    }

    pub fn tokens(&self, _: &Embed) -> TokenStream {
        match *self {}
    }

    pub fn weights(&self) -> &[u8] {
        match *self {}
    }

    pub fn summary(&self) -> &Summary {
        match *self {}
    }
}

pub fn compile(model: &RModel, options: &Options) -> Result<Compiled> {
    sofie_core::lower::lower(model, &options.dims)?;
    Err(Error::unsupported("the model lowers, but there is no emitter yet"))
}
