use super::super::{Class, NotUnderstood, Shown, StandIn, without_credentials};
use super::{NOTICE, REAL, shown, stand_in};
use crate::redact::Redactor;

#[test]
fn an_app_keeps_the_settings_that_it_runs_on() {
    let harmless = "VITE_APP_TITLE=\"Acme Shop\"\nTZ=Europe/Berlin\nDB_NAME=shop\n\nPORT=3000\nEMPTY=\n\
        export NODE_ENV = production\nMAIL_FROM='Shop <shop@example.com>'\nTOKEN_TTL=15m\n\
        API_KEY=${OTHER_KEY}\nS3_BUCKET=acme-assets-eu\nAPI_URL=http://${HOST}:8080/api/v1?lang=en\n";
    let real = format!(
        "# OLD=REAL\n{harmless}DATABASE_URL=postgres://app:REAL@localhost:5433/shop # mine\n\
        export API_KEY='REAL'\nPEM=\"one\nREAL=\"\nDB_PASSWORD=4711\nFOO=sunshine"
    );
    let expected = format!(
        "{harmless}DATABASE_URL=postgres://app:X@localhost:5433/shop\n\
        export API_KEY='X-2'\nPEM=\"X\"\nDB_PASSWORD=0\nFOO=X\n"
    );
    assert_eq!(shown(".env", &real), expected);
    let from_windows = format!("\u{feff}{}", real.replace('\n', "\r\n"));
    assert_eq!(shown(".env", &from_windows), expected.replace('\n', "\r\n"));

    let (made, redactor) = (stand_in(".env", &real).unwrap(), Redactor::default());
    made.teach(&redactor);
    assert!(made.content.starts_with(NOTICE) && made.hidden[0].port == Some(5433));
    assert_eq!(redactor.redact(&format!("Acme Shop {REAL}")), "Acme Shop [redacted]");
}

#[test]
fn a_value_is_plain_only_on_evidence() {
    for (real, expected) in [
        ("DB_HOST=REAL", "DB_HOST=X"),
        ("SMTP_PW=sunshine", "SMTP_PW=X"),
        ("PASSWORD_DB=sunshine", "PASSWORD_DB=X"),
        ("CARD_PIN=1234", "CARD_PIN=0"),
        ("VITE_SECRET=sunshine", "VITE_SECRET=X"),
        ("VITE_MAPS=REAL", "VITE_MAPS=X"),
        ("VITE_GREETING=Hello, you!", "VITE_GREETING=Hello, you!"),
        ("DB_HOST=me:sunshine@db", "DB_HOST=X"),
        ("JAVA_OPTIONS=--password sunshine", "JAVA_OPTIONS=X"),
        ("PORT=1 PASSWORD=sunshine", "PORT=X"),
        ("PASSWORD=$UNSHINE", "PASSWORD=X"),
        ("export API_KEY=${API_KEY:-sunshine}", "export API_KEY=X"),
        ("A=https://sunshine@h.example/1", "A=https://X@h.example/1"),
        ("A=redis://:sun/sh#ine@h:1/2", "A=redis://:X@h:1/2"),
        ("A=https://REAL.rpc.example/v2/REAL/a", "A=https://X.rpc.example/v2/X"),
        (
            "A=jdbc:mysql://h/db?ssl=true&password=sun&x=shine",
            "A=jdbc:mysql://h/db?ssl=true&password=X&x=X",
        ),
        ("A=amqp://a:sun@h1,amqp://a:shine@h2", "A=amqp://a:X@h1,amqp://a:X@h2"),
        ("WEBHOOK_URL=https://h.example/sunshine", "WEBHOOK_URL=https://h.example/X"),
        ("A=https://h.example/@scope/a", "A=https://h.example/@scope/a"),
    ] {
        assert_eq!(shown(".env", real).trim_end(), expected);
    }
}

#[test]
fn each_format_keeps_its_layout() {
    for (name, real, expected) in [
        (
            "credentials.json",
            "[ {\"pin\": 1234, \"é\": 1.5e77,\n // REAL\n \"url\": \"a:\\/\\/u:p@h\"} /* REAL */ ]\n",
            "[ {\"pin\": 0, \"é\": \"X\",\n \"url\": \"a://u:X@h\"} ]\n",
        ),
        (
            "secrets.yaml",
            "é:\n- password: REAL # old\n  host: db\n- {password: 'it''s', port: 1}  # REAL\n- token: \"a\" # b\n  none:\n",
            "é:\n- password: X\n  host: db\n- {password: \"X-2\", port: 1}\n- token: \"X\"\n  none:\n",
        ),
        (
            "secrets.yml",
            "key: | # REAL\n  a\n  # b\n\nname: &a sunshine\npassword: *a\n",
            "key: |\n  X\n\nname: &a X\npassword: *a\n",
        ),
        (
            "secrets.toml",
            "[db] # REAL\nhost = 'db'\npasswords = [\"a#\", '''\nb''']\n[db.b]\nuser = 'app'\n",
            "[db]\nhost = 'db'\npasswords = [\"X\", \"X-2\"]\n[db.b]\nuser = 'app'\n",
        ),
        (
            "credentials",
            "[profile a]\n; REAL\nregion = eu-west-1\naws_secret_access_key = REAL\n",
            "[profile a]\nregion = eu-west-1\naws_secret_access_key = X\n",
        ),
        (
            ".envrc",
            "use flake\nsource_up\nexport KEY=REAL\n",
            "use flake\nsource_up\nexport KEY=X\n",
        ),
        (".env~", "KEY=-----BEGIN A-----\nZm9v==\n-----END A-----\nPORT=1\n", "KEY=X\nPORT=1\n"),
        (
            ".mcp.json",
            r#"{"mcpServers":{"a":{"command":"npx","args":["-y","@a/b","--token","sun"],"env":{"A":"b","B":"${B}"}}}}"#,
            "{\"mcpServers\":{\"a\":{\"command\":\"npx\",\"args\":[\"-y\",\"@a/b\",\"--token\",\"X-4\"],\"env\":{\"A\":\"X\",\"B\":\"${B}\"}}}}\n",
        ),
        (
            "a.pem",
            "-----BEGIN PRIVATE KEY-----\nREAL\n-----END PRIVATE KEY-----\n",
            "-----BEGIN PRIVATE KEY-----\nX\n-----END PRIVATE KEY-----\n",
        ),
        ("secrets.yaml", "port: 1\n# password: sunshine\n", "port: 1\n"),
        ("master.key", "REAL\n", ""),
        (".netrc", "machine a login b password REAL", ""),
        (
            ".npmrc",
            "@a:registry=https://u:REAL@r.example/\n//r.example/:_authToken=REAL\n",
            "@a:registry=https://r.example/\n//r.example/:_authToken=X\n",
        ),
    ] {
        assert_eq!(shown(name, real), expected);
        assert_eq!(stand_in(name, real).unwrap().class(), Class::Secret, "{name}");
    }
}

#[test]
fn a_file_with_nothing_to_hide_is_plain() {
    for (name, real) in [
        ("ca.pem", "# Issuer: A\n-----BEGIN CERTIFICATE-----\nREAL\n-----END CERTIFICATE-----\n"),
        (".npmrc", "//r/:_authToken=${TOKEN}\n"),
        (".yarnrc.yml", "npmAuthIdent: \"${A}:${B:-}\"\nnpmAlwaysAuth: true\n"),
        (
            "config.toml",
            "[env]\nCC = 'zig cc'\n[registries.a]\ncredential-provider = 'cargo:token'\n",
        ),
        ("config.toml", "[env]\nRUST_MIN_STACK = '16777216'\n"),
        ("uv.toml", "keyring-provider = 'subprocess'\ncache-keys = [{ file = 'a' }]\n"),
        (".npmrc", "always-auth=true\nauth-type=legacy\n//h/:keyfile=a.pem\nsign-git-tag=true\n"),
        (".npmrc", "a=http://h:81/@b/\nb=http://[::1]/@b\nc=http://h:${PORT}/@b\n"),
        (".envrc", "use flake\n"),
        (".envrc", "use flake . --impure\nlayout python3\ndotenv_if_exists .env.local\n"),
        (".envrc", "use flake .#dev\n"),
        (".envrc", "if has nix; then\n  use flake\nelif [[ ! -z \"$CI\" ]]; then\n  PORT=1\nfi\n"),
        (".envrc", "[ -f .env ] && dotenv\nexport A=\"$(pwd)/.cache\"\nexport B=$PWD/bin:$PATH\n"),
        ("nuget.config", "<packageSources><add key='a' value='https://h/v3/index.json'/>\n"),
        (
            "opencode.json",
            r#"{"provider": {"a": {"env": ["A_KEY"], "options": {"apiKey": "{env:A}"}}}}"#,
        ),
        (
            "opencode.json",
            r#"{"provider": {"a": {"models": {"m": {"options": {"maxTokens": 4096}}}}}}"#,
        ),
        ("config.toml", "[model_providers.a]\nenv_key = 'A_KEY'\nenv_http_headers.X-Key = 'B'\n"),
        (".envrc", "use flake github:nix-community/templates#rust\n"),
        (".envrc", "# Tools\nuse nix\nPATH_add bin\n"),
        ("settings.json", r#"{"permissions": {"allow": ["Bash(npm test:*)"]}}"#),
        ("empty.key", ""),
    ] {
        assert_eq!(stand_in(name, real).unwrap().class(), Class::Plain, "{real}");
    }
}

#[test]
fn what_is_not_understood_says_why() {
    for (name, real, why) in [
        (".env", "A=1\nsunshine\n", NotUnderstood::Line(2)),
        (".env", "A=\"open\nB=1\n", NotUnderstood::Line(1)),
        (".envrc", ": ${API_KEY:-REAL}\n", NotUnderstood::Line(1)),
        (".env", "A\0=\x001\0", NotUnderstood::NotText),
        (".env", &"A=1\n".repeat(300_000), NotUnderstood::TooLarge),
        (".env", &"B=-----BEGIN\n".repeat(40_000), NotUnderstood::Line(1)),
        ("secrets.json", "{\"a\": ", NotUnderstood::Invalid("JSON")),
        ("secrets.json", "{\"REAL\": true}", NotUnderstood::TokenAsKey),
        ("secrets.yaml", &"- ".repeat(1000), NotUnderstood::TooComplex),
        ("a.key", "two words", NotUnderstood::UnknownKey),
    ] {
        assert_eq!(stand_in(name, real), Err(why));
    }
}

#[test]
fn an_uncovered_key_and_a_samples_value_are_shown() {
    let mut shown = Shown::default();
    shown.keys.push("A_KEY".into());
    shown.add_sample(".env.example", b"B_KEY=postgres\nC_KEY=postgres\n");
    let made = StandIn::of(".env", b"A_KEY=one\nB_KEY=postgres\nC_KEY=three\n", &shown).unwrap();
    assert_eq!(
        made.content,
        format!("{NOTICE}\nA_KEY=one\nB_KEY=postgres\nC_KEY=vetto-stand-in\n")
    );
}

#[test]
fn a_tool_keeps_all_its_settings_but_logins() {
    for (real, expected) in [
        (
            "[user]\n\tname = A B\n[http]\n\textraheader = Authorization: Bearer REAL\nurl = ssh://git@h/x\n",
            "[user]\n\tname = A B\n[http]\n\textraheader = X-Vetto: vetto-stand-in\nurl = ssh://git@h/x\n",
        ),
        (
            "<id>corp</id><password>\n  hunter22\n</password>\n",
            "<id>corp</id><password></password>\n",
        ),
        ("<password><![CDATA[hun<ter22]]></password>\n", "<password></password>\n"),
        (
            "{\"config\": {\n\"gitlab-token\": {\"a.io\": \"hunter22\"},\n\"password\": \"hunter22\"\n}}\n",
            "{\"config\": {\n\"gitlab-token\": {\"a.io\": \"vetto-stand-in\"},\n\"password\": \"vetto-stand-in\"\n}}\n",
        ),
        ("<url>https://u:hunter22@h/</url>\n", "<url>https://h/</url>\n"),
        ("<id>\n<![CDATA[a]]></id>\n", "<id>\n<![CDATA[a]]></id>\n"),
        ("\"//h/:_authToken\" \"hunter22==\"\nsave-exact true\n", "save-exact true\n"),
        ("set -g mouse on\nsetenv -g PGPASSWORD hunter22\n", "set -g mouse on\n"),
        (
            "<add key='Password' value='%FEED_TOKEN%'/>\n",
            "<add key='Password' value='%FEED_TOKEN%'/>\n",
        ),
        ("_password hunter22\n_authToken = ${TOKEN}\n", "_authToken = ${TOKEN}\n"),
    ] {
        assert_eq!(without_credentials(real.replace("REAL", REAL).as_bytes()).content, expected);
    }
}

#[test]
fn a_tools_login_goes_in_any_layout() {
    for (name, real) in [
        (".yarnrc.yml", "npmAuthIdent: \"sunshine==\"\n"),
        (".yarnrc.yml", "# npmAuthIdent: sunshine==\n"),
        ("NuGet.Config", "<a><add key=\"ClearTextPassword\" value=\"sunshine\" /></a>\n"),
        ("NuGet.Config", "<!-- <add\r\n value = 'a>sunshine'\r\n key='Password'/> -->\n"),
        ("nuget.config", "<apikeys>\n<add key=\"https://h/\" value=\"sunshine\"/></apikeys>\n"),
        ("nuget.config", "<fileCert path=\"a.pfx\" clearTextPassword=\"sunshine\"/>\n"),
        ("opencode.json", r#"{"provider": {"a": {"options": {"apiKey": "sunshine"}}}}"#),
        ("config.toml", "[model_providers.a]\nexperimental_bearer_token = 'sunshine'\n"),
        ("config.toml", "[model_providers.a]\nhttp_headers.X-Gateway = 'sunshine'\n"),
        (".yarnrc.yml", "npmAuthToken:\n  sunshine\n"),
        (".yarnrc.yml", "npmAuthToken: >-\n  sunshine\nnodeLinker: pnp\n"),
        (".yarnrc.yml", "npmScopes: { a: { npmAuthToken: sunshine } }\n"),
        (".yarnrc.yml", "npmAuthToken: \"${NPM_TOKEN:-sunshine}\"\n"),
        (".npmrc", "key=\"-----BEGIN PRIVATE KEY-----\\nsunshine\\n-----END PRIVATE KEY-----\"\n"),
        (".npmrc", "//h/:_auth=${NPM_USER}:sunshine\n"),
        ("pip.conf", "[global]\nindex-url = https://me:a/sunshine@h/simple\n"),
        ("config.toml", "[registries]\na = { index = 'https://h/', token = 'sunshine' }\n"),
        ("config.toml", "registries.a.token = \"sunshine\"\n"),
        ("config.toml", "[registry]\ntoken = \"\"\"\nsunshine\"\"\"\n"),
        ("config.toml", "[env]\nDATABASE_URL = 'postgres://me:sunshine@h/a'\n"),
        ("config.toml", "[env]\nAPI_KEY = { value = 'sunshine', force = true }\n"),
    ] {
        let made = stand_in(name, real).unwrap();
        assert!(made.class() != Class::Plain && !made.content.contains("sunshine"), "{made:?}");
    }
    let wide = Vec::from_iter("_authToken=sunshine".encode_utf16().flat_map(u16::to_le_bytes));
    assert_eq!(without_credentials(&wide).content, "");
}

#[test]
fn a_secret_under_the_key_models_is_hidden() {
    for (name, real) in [
        (".mcp.json", r#"{"mcpServers": {"models": {"env": {"API_KEY": "REAL"}}}}"#),
        (
            "opencode.json",
            r#"{"provider": {"a": {"models": {"m": {"options": {"apiKey": "REAL"}}}}}}"#,
        ),
    ] {
        assert!(!stand_in(name, real).unwrap().content.contains(REAL), "{real}");
        assert_eq!(stand_in(name, real).unwrap().class(), Class::Secret, "{real}");
    }
}

#[test]
fn a_key_goes_from_an_agents_settings_and_from_a_feeds_path() {
    const ID: &str = "3f2b8c1e-7a4d-4e9b-b6c5-0d1e2f3a4b5c";
    for (name, real) in [
        (
            "settings.local.json",
            r#"{"env": {"ANTHROPIC_API_KEY": "REAL", "A": "b"}, "model": "x"}"#,
        ),
        (".aider.conf.yml", "read: A.md\nopenai-api-key: REAL\napi-key:\n- a=REAL\n- b=REAL"),
        ("pip.conf", "index-url = https://h.example/F/feed/auth/KEY/api/v3/index.json"),
        ("NuGet.Config", "<add key=\"a\" value=\"https://h.example/F/a/auth/KEY/index.json\" />"),
        ("pip.conf", "index-url = https://h.example/REAL/ID/_packaging/simple"),
    ] {
        let expected =
            real.replace("REAL", "X").replace("KEY/", "X/").replace("/ID", &format!("/{ID}"));
        let real = real.replace("KEY/", "ID/").replace("/ID", &format!("/{ID}"));
        assert_eq!(shown(name, &real).trim_end(), expected);
    }
}

#[test]
fn a_condition_on_one_line_keeps_its_end() {
    for (real, expected) in [
        ("if [ -f a ]; then export KEY=REAL; fi", "if [ -f a ]; then export KEY=X; fi"),
        (
            "if has nix; then dotenv; else KEY='a; fi'; fi",
            "if has nix; then dotenv; else KEY='X'; fi",
        ),
        ("export KEY=REAL && export PORT=1", "export KEY=X && export PORT=1"),
        ("export KEY=sun;shine", "export KEY=X"),
    ] {
        assert_eq!(shown(".envrc", real).trim_end(), expected);
    }
}
