api=http://api.acme.test
curl -s -H 'accept: text/plain' -w ' %{http_code} %header{x-page}\n' "$api/plans?page=2"
curl -s -w '\n' -d plan=pro $api/form
curl -s -d plan=pro $api/form
curl -s -d 'the whole body' $api/text || echo dropped
curl -s -H 'content-type: application/json' -d '{"seats": 2, "plan": "pro"}' $api/json

sendmail -f billing@acme.test ann@customer.test <<END
Subject: Your invoice
X-Campaign: spring
Content-Type: multipart/mixed; boundary=part

--part
Content-Type: text/plain

in text
--part
Content-Type: text/html

<p>in HTML</p>
--part
Content-Type: application/pdf
Content-Disposition: attachment; filename=invoice.pdf

made up
--part--
END
for try in first second; do
    echo 'Subject: Hello' | sendmail -f billing@acme.test bo@customer.test 2> /dev/null || echo "$try refused"
done

printf 'kind: Pod' | kubectl apply web 2>&1 || echo "status $?"
helm list
