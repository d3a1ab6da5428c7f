const fs = require('fs');

fs.writeFileSync('/srv/www/sitemap.txt', fs.readdirSync('/srv/checkout/pages').join('\n'));
