echo x > ~/cache
echo x > real
curl -s --oauth2-bearer "$BILLING_KEY" -d plan=pro https://api.acme.test/charges
env -u SSL_CERT_FILE -u CURL_CA_BUNDLE -u SSL_CERT_DIR curl -s https://other.acme.test/
curl -s gopher://api.acme.test:7000/
echo 'Subject: Hello' | sendmail -f billing@acme.test bo@customer.test
helm list
sleep 60 &
