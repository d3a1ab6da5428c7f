const fs = require('fs');

for (const page of fs.readdirSync('/srv/checkout/pages')) {
  const text = fs.readFileSync('/srv/checkout/pages/' + page, 'utf8');
  fs.writeFileSync('/srv/www/' + page, text.replace(/ +/g, ' '));
}
