<footer>Please be kind to each other.</footer>
