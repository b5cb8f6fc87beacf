//! `vetto man` and `vetto completions`.

use std::io::{self, Write};

use clap::CommandFactory;

use super::{Cli, Exit};

pub fn completions(shell: clap_complete::Shell) -> Exit {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "vetto", &mut script);
    io::stdout().write_all(&script)?;
    Ok(0)
}

/// One page: the overview, a section for each command, then what they have in common.
pub fn man() -> Exit {
    let mut command = Cli::command().disable_help_subcommand(true);
    command.build();
    let mut page = Vec::new();
    let overview = clap_mangen::Man::new(command.clone());
    overview.render_title(&mut page)?;
    overview.render_name_section(&mut page)?;
    overview.render_synopsis_section(&mut page)?;
    overview.render_options_section(&mut page)?;
    sections(&command, &mut page)?;
    page.extend(include_bytes!("manual.roff"));
    io::stdout().write_all(&page)?;
    Ok(0)
}

fn sections(parent: &clap::Command, page: &mut Vec<u8>) -> io::Result<()> {
    for command in parent.get_subcommands().filter(|command| !command.is_hide_set()) {
        let name = command.get_bin_name().unwrap_or(command.get_name());
        writeln!(page, ".SH \"{}\"", name.to_uppercase())?;
        // The groups of options that several commands share are described once, under `run`.
        let shared = |option: &clap::Arg| {
            if name == "vetto run" {
                None
            } else {
                option.get_help_heading().map(str::to_lowercase)
            }
        };
        let mut groups: Vec<_> = command.get_arguments().filter_map(shared).collect();
        groups.dedup();
        let own = command.clone().mut_args(|option| match shared(&option) {
            Some(_) => option.hide(true).help_heading(None),
            None => option,
        });
        let (man, mut section) = (clap_mangen::Man::new(own), Vec::new());
        man.render_synopsis_section(&mut section)?;
        man.render_description_section(&mut section)?;
        if !groups.is_empty() {
            writeln!(
                section,
                ".PP\nIt also takes the {} options of vetto run.",
                groups.join(" and ")
            )?;
        }
        if let Some(more) = command.get_after_help() {
            writeln!(section, ".PP\n{more}")?;
        }
        man.render_options_section(&mut section)?;
        page.extend(String::from_utf8_lossy(&section).replace("\n.SH ", "\n.SS ").bytes());
        sections(command, page)?;
    }
    Ok(())
}
