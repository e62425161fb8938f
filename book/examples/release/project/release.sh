sed -i s/1.4.1/1.4.2/ app.toml
curl -so /dev/null https://api.acme.test/releases -d '{"version":"1.4.2","token":"made-up"}'
printf 'Subject: 1.4.2 is out\n\nIt fixes the export.\n' | sendmail team@acme.test
